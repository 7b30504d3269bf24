from django.urls import path

from annotation import api, views

urlpatterns = [
    path("join/<slug:code>", views.render_join_page, name="join"),
    path("resume", views.render_resume_page, name="resume"),
    path("api/join/<slug:code>", api.JoinView.as_view()),
    path("api/join/<slug:code>/decline", api.DeclineView.as_view()),
    path("api/join/<slug:code>/check", api.AdmissionView.as_view()),
    path("api/session", api.SessionView.as_view()),
    path("api/step", api.CurrentStepView.as_view()),
    path("api/answer", api.AnswerView.as_view()),
    path("api/withdraw", api.WithdrawView.as_view()),
]
