from django.urls import path

from apps.investigator import views

app_name = "investigator"
urlpatterns = [
    path("issues/<int:number>/investigate/", views.start, name="start"),
    path("issues/investigations/<int:investigation_id>/", views.detail, name="detail"),
    path("issues/investigations/<int:investigation_id>/cancel/", views.cancel, name="cancel"),
]
