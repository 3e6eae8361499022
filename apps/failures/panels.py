"""What later apps add to a group. Their markup goes in templates/failures/issue_*.html."""

# Relations of Group that those templates read, fetched once for a page.
prefetches: list[str] = []
