"""Evaluations for people: tables, rankings, charts and the HTML page."""
