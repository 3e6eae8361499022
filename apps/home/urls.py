from django.urls import path

from apps.home import views

app_name = "home"
urlpatterns = [
    path("", views.index, name="index"),
    path("p/<slug:project>/", views.project_home, name="project"),
    path("p/<slug:project>/settings/", views.project_settings, name="settings"),
]
