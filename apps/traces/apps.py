from django.apps import AppConfig
from django.db.models.signals import post_migrate


class TracesConfig(AppConfig):
    name = "apps.traces"

    def ready(self) -> None:
        from apps.core import rollups
        from apps.traces.schema import install

        rollups.keep(self)
        post_migrate.connect(install, sender=self)
