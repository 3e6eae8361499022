from django.dispatch import Signal

# Sent inside the transaction that finishes traces, or sums them up again after late spans, with
# `trace_ids` and `with_errors`: those of them that hold a failed span. Never sent for replays.
traces_finished = Signal()
