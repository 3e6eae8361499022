import pytest
from django.db import IntegrityError, transaction

from apps.jobs.models import Job, StartRequest
from tests.jobs.test_api import BODY
from tests.jobs.test_races import together
from tests.support.jobs import figures, finish, meter
from tests.support.traces import add_traces


@pytest.fixture
def post(api, project, connection):
    add_traces(project, 4)
    meter(project, 30)

    def post(key, body=BODY, path=""):
        headers = {"Idempotency-Key": key}
        return api.post(f"/api/v1/jobs{path}", body, "application/json", headers=headers)

    return post


def test_a_retry_finds_the_first_job_and_holds_nothing_more(post, project):
    first, retry = post("a"), post("a", dict(reversed(BODY.items())))

    assert (retry.status_code, retry.json()["id"]) == (201, first.json()["id"])
    assert figures(project) == (30, 12)
    assert post("b").json()["id"] != first.json()["id"]
    assert post("a").status_code == 201  # though the credits left would not start it


def test_the_same_key_with_another_body_is_refused(post):
    first, other = post("a"), post("a", BODY | {"sampling": 0.5})

    assert (other.status_code, Job.objects.count()) == (422, 1)
    assert f"started job {first.json()['id']} with another request" in other.json()["detail"]


def test_a_refusal_or_a_delete_frees_the_key(api, post):
    assert post("a", BODY | {"agent": "nobody"}).status_code == 422
    api.delete(f"/api/v1/jobs/{post('a').json()['id']}")
    assert post("a", BODY | {"sampling": 0.5}).status_code == 201


@pytest.mark.parametrize("key", ["", "k" * 256, "é", "a\0b"])
def test_a_key_is_short_ascii(post, key):
    refused = post(key)
    assert (refused.status_code, Job.objects.count()) == (422, 0)
    assert "Idempotency-Key" in refused.text


def test_run_again_takes_a_key(post, project):
    path = f"/{post('a').json()['id']}/again"
    finish(Job.objects.get())
    add_traces(project, 4, prefix="new")

    assert post("b", {}, path).json()["id"] == post("b", {}, path).json()["id"]
    assert (post("a", {}, path).status_code, Job.objects.count()) == (422, 2)


def test_a_retried_extension_adds_its_traces_once(post, project):
    path = f"/{post('a', BODY | {'sampling': 0.5}).json()['id']}/extend"
    finish(Job.objects.get())

    assert [post(key, {"traces": 1}, path).json()["n"] for key in "bbc"] == [3, 3, 4]
    assert post("b", {"traces": 2}, path).status_code == 422


def test_the_database_takes_a_key_once_in_each_project(post, other_project):
    post("a"), post("b")
    second = StartRequest.objects.filter(key="b")
    with pytest.raises(IntegrityError), transaction.atomic():
        second.update(key="a")
    assert second.update(key="a", project=other_project) == 1


@pytest.mark.django_db(transaction=True)
def test_retries_at_once_start_one_job(post, project):
    answers = together(*[(post, "a")] * 4)

    assert [answer.json()["id"] for answer in answers] == [Job.objects.get().id] * 4
    assert figures(project) == (30, 12)
