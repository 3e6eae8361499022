from django.apps import AppConfig


class IssuesConfig(AppConfig):
    name = "apps.issues"

    def ready(self) -> None:
        from apps.failures.signals import failures_recorded
        from apps.issues.watch import on_failures

        failures_recorded.connect(on_failures)
