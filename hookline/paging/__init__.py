"""What a page says, and the pagers that carry it. Only the terminal hook calls them."""
