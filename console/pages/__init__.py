"""One module for each subject, with its views and its `urlpatterns`."""
