"""Makes one file of what the user's command runs."""
