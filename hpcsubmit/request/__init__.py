"""From runtime keys, overrides and defaults to a Request."""
