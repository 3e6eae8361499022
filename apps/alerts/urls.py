from django.urls import path

from apps.alerts.views import channels, incidents, rules

app_name = "alerts"
urlpatterns = [
    path("alerts/", rules.rule_list, name="list"),
    path("alerts/rules/new/", rules.edit, name="new"),
    path("alerts/rules/<int:rule_id>/", rules.detail, name="rule"),
    path("alerts/rules/<int:rule_id>/edit/", rules.edit, name="edit"),
    path("alerts/rules/<int:rule_id>/pause/", rules.pause, name="pause"),
    path("alerts/rules/<int:rule_id>/delete/", rules.delete, name="delete"),
    path("alerts/incidents/<int:incident_id>/", incidents.detail, name="incident"),
    path("alerts/deliveries/", incidents.deliveries, name="deliveries"),
    path("alerts/deliveries/<int:delivery_id>/retry/", incidents.retry, name="retry"),
    path("alerts/channels/", channels.channel_list, name="channels"),
    path("alerts/channels/new/", channels.edit, name="channel_new"),
    path("alerts/channels/<int:channel_id>/", channels.edit, name="channel"),
    path("alerts/channels/<int:channel_id>/test/", channels.send_test, name="channel_test"),
    path("alerts/channels/<int:channel_id>/secret/", channels.renew_secret, name="channel_secret"),
    path("alerts/channels/<int:channel_id>/delete/", channels.delete, name="channel_delete"),
]
