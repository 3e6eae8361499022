from django.dispatch import Signal

# Sent with `eval` and `walks` inside the transaction that ends them or corrects their ending.
walks_ended = Signal()
