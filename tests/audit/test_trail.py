"""The mechanism."""

import pytest
from django.contrib.auth.models import Group, Permission
from django.db import DatabaseError, connection, transaction

from apps.audit.models import Entry
from apps.organizations.models import Project, Role, User
from tests.support.people import client_of, join


def last():
    return Entry.objects.latest("id")


def test_before_is_what_was_stored_and_after_what_was_saved(project):
    Project.objects.filter(id=project.id).update(name="Stored")
    project.name, project.slug = "New", "not-saved"

    project.save(update_fields=["name"])

    assert last().changes == [{"field": "Name", "before": "Stored", "after": "New"}]
    assert (last().actor_kind, last().organization_id) == ("system", project.organization_id)


def test_a_save_that_changes_nothing_is_not_recorded(project):
    before = last()

    project.save()

    assert last() == before


@pytest.mark.django_db(transaction=True)
def test_with_no_transaction_around_a_change_still_needs_its_record(project, monkeypatch):
    def fail(*args, **kwargs):
        raise DatabaseError

    key = project.api_keys.create(name="Key")
    monkeypatch.setattr(Entry, "save", fail)
    project.name = "New"

    for change in (project.save, key.delete, lambda: project.api_keys.create(digest="2")):
        with pytest.raises(DatabaseError):
            change()

    assert (Project.objects.get().name, project.api_keys.count()) == ("Shop", 1)


def test_a_change_that_is_rolled_back_leaves_no_record(project):
    before = last()

    with transaction.atomic():
        project.api_keys.create(name="Key")
        assert last() != before
        transaction.set_rollback(True)

    assert last() == before


@pytest.mark.parametrize("sql", ["UPDATE audit_entry SET name = ''", "DELETE FROM audit_entry"])
def test_the_database_refuses_to_change_it(project, sql):
    with pytest.raises(DatabaseError, match="cannot be changed"), transaction.atomic():
        connection.cursor().execute(sql)


def test_it_outlives_the_person_and_the_object(project, web):
    admin = join(project.organization, Role.ADMIN, "gone@example.com").user
    client_of(admin).post(f"/p/{project.slug}/settings/keys/", {"name": "CI", "scope": "full"})

    project.api_keys.all().delete()
    admin.delete()

    page = web.get(f"/p/{project.slug}/settings/audit/")
    assert [(e.actor_name, e.action, e.kind) for e in page.context["entries"][:3]] == [
        ("System", "removed", "member"),
        ("System", "revoked", "API key"),
        ("gone@example.com", "created", "API key"),
    ]


def test_the_actor_ends_with_its_request(api, project):
    body = {"name": "x", "base_url": "https://x.test", "api_key": "k"}
    api.post("/api/v1/connections", body, "application/json")
    assert (last().actor_kind, last().actor_id) == ("key", project.api_keys.get().id)

    project.api_keys.create(name="Next")

    assert last().actor_kind == "system"


def test_rights_are_recorded_and_only_the_operator_reads_them(owner):
    staff, log = Group.objects.get(name="Billing staff"), "/admin/audit/entry/"
    owner.groups.add(staff)
    assert last().changes == [{"field": "Group", "before": None, "after": "Billing staff"}]
    owner.is_staff = True
    owner.set_password("a new one")
    owner.save()
    assert {"field": "Password", "secret": True} in last().changes
    assert client_of(owner).get(log).status_code == 403
    staff.user_set.clear()
    assert last().changes == [{"field": "Group", "before": "Billing staff", "after": None}]

    operator, entry = client_of(User.objects.create_superuser("op@example.com")), last().id

    assert [operator.get(url).status_code for url in (log, f"{log}{entry}/change/")] == [200, 200]
    for url in (f"{log}add/", f"{log}{entry}/change/", f"{log}{entry}/delete/"):
        assert operator.post(url, {"post": "yes"}).status_code == 403


def test_a_change_of_permissions_is_recorded_on_whoever_holds_them(owner):
    group, right = Group.objects.create(name="Sales"), Permission.objects.get(codename="add_plan")

    for holder, rights in [("Sales", group.permissions), (owner.email, owner.user_permissions)]:
        rights.add(right)
        gained = last()
        rights.clear()

        assert (gained.name, last().name) == (holder, holder)
        assert gained.changes == [{"field": "Permission", "before": None, "after": str(right)}]
        assert last().changes == [{"field": "Permission", "before": str(right), "after": None}]
