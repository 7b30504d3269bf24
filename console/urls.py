from django.urls import include, path

urlpatterns = [
    path("", include("console.pages.authentication")),
    path("", include("console.pages.studies")),
    path("", include("console.pages.results")),
    path("", include("console.pages.power")),
    path("", include("console.pages.model_rehearsals")),
    path("", include("console.pages.datasets")),
    path("", include("console.pages.audit")),
    path("", include("console.pages.trees")),
    path("", include("console.pages.jobs")),
    path("", include("console.pages.users")),
    path("", include("console.pages.study_form")),
    path("", include("console.pages.annotators")),
    path("", include("console.pages.offline")),
    path("", include("console.pages.explanations")),
    path("", include("console.pages.upload")),
    path("", include("console.api.urls")),
]
