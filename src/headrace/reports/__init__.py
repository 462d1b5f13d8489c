"""This package builds reports, and delivers them as pages, mail and Slack messages."""
