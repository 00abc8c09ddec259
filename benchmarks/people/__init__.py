"""Turn-taking on recordings of people. docs/turn-taking.md has the method."""
