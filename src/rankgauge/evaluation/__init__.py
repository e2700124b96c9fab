"""The one runner: settings, a log and an engine give a Report."""
