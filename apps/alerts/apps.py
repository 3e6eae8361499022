from django.apps import AppConfig


class AlertsConfig(AppConfig):
    name = "apps.alerts"

    def ready(self) -> None:
        from apps.alerts.ledger_check import check_alerts
        from apps.billing import books

        books.register(check_alerts)
