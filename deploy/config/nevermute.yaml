# An edit applies to new calls, with no restart. See docs/configuration.md.
projects:
  1:
    language: auto
