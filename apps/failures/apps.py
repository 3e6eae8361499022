from django.apps import AppConfig
from django.db.models.signals import pre_delete


class FailuresConfig(AppConfig):
    name = "apps.failures"

    def ready(self) -> None:
        from apps.evals.signals import walks_ended
        from apps.failures import pending
        from apps.traces.deletion import traces_deleting
        from apps.traces.signals import traces_finished

        traces_finished.connect(pending.note_traces)
        walks_ended.connect(pending.note_walks)
        traces_deleting.connect(pending.forget_traces)
        pre_delete.connect(pending.forget_eval, sender="evals.Eval")
