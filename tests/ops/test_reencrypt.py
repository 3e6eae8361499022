import pytest
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP
from cryptography.fernet import Fernet
from django.core.management import CommandError, call_command

from apps.core.fields import decrypt
from apps.ops import heartbeats
from apps.ops.encrypted import encrypted_fields


@pytest.fixture
def new_key():
    return Fernet.generate_key().decode()


def test_the_old_key_can_go_afterwards(connection, owner, settings, new_key):
    app, recovery = TOTP.activate(owner, "seed"), RecoveryCodes.activate(owner)
    recovery.validate_code(recovery.get_unused_codes()[0])
    codes = recovery.get_unused_codes()
    settings.ENCRYPTION_KEYS = [new_key, *settings.ENCRYPTION_KEYS]

    call_command("reencrypt")

    settings.ENCRYPTION_KEYS = [new_key]
    for row in (connection, app.instance, recovery.instance):
        row.refresh_from_db()
    assert decrypt(connection.encrypted_key) == "sk-secret-key"
    assert decrypt(app.instance.data["secret"]) == "seed"
    assert recovery.get_unused_codes() == codes


def test_what_no_key_reads_is_named_and_kept(connection, settings, new_key):
    stored, settings.ENCRYPTION_KEYS = connection.encrypted_key, [new_key]

    with pytest.raises(CommandError, match=f"unchanged: connection {connection.id}"):
        call_command("reencrypt")

    connection.refresh_from_db()
    assert connection.encrypted_key == stored


def test_it_waits_until_every_process_has_the_new_key(connection, settings, new_key):
    stored = connection.encrypted_key
    heartbeats.beat("web")
    settings.ENCRYPTION_KEYS = [new_key, *settings.ENCRYPTION_KEYS]

    with pytest.raises(CommandError, match="another key: web at "):
        call_command("reencrypt")
    connection.refresh_from_db()
    assert connection.encrypted_key == stored

    heartbeats.beat("web")
    call_command("reencrypt")
    connection.refresh_from_db()
    assert Fernet(new_key).decrypt(connection.encrypted_key) == b"sk-secret-key"


def test_each_apps_secrets_are_found():
    found = {(model._meta.app_label, name) for model, name in encrypted_fields()}

    assert found >= {
        ("alerts", "encrypted_secret"),
        ("alerts", "encrypted_url"),
        ("integrations", "encrypted_secret"),
    }
