from django.apps import AppConfig
from django.db.models.signals import post_save


class JobsConfig(AppConfig):
    name = "apps.jobs"

    def ready(self) -> None:
        from apps.billing import books
        from apps.core import rollups
        from apps.jobs.ledger_check import check_jobs
        from apps.jobs.services import purge_traces
        from apps.jobs.tasks import on_price_saved
        from apps.traces.deletion import traces_deleting

        traces_deleting.connect(purge_traces)
        post_save.connect(on_price_saved, sender="providers.Price")
        books.register(check_jobs)
        rollups.keep(self)
