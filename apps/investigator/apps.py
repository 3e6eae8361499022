from django.apps import AppConfig


class InvestigatorConfig(AppConfig):
    name = "apps.investigator"

    def ready(self) -> None:
        from apps.billing import books
        from apps.investigator.ledger_check import check_investigations
        from apps.investigator.services import forget_traces
        from apps.traces.deletion import traces_deleting

        traces_deleting.connect(forget_traces)
        books.register(check_investigations)
