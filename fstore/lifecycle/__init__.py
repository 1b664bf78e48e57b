"""The work that changes what a project has stored."""
