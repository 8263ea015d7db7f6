"""The built-in tools that take a path, and the argument that holds it."""

READING_TOOL = "ReadFile"
WRITING_TOOLS = ("WriteFile", "EditFile")
SEARCHING_TOOLS = ("GrepSearch", "GlobSearch")
PATH_ARGUMENTS = {
    **dict.fromkeys((READING_TOOL, *WRITING_TOOLS), "path"),
    **dict.fromkeys((*SEARCHING_TOOLS, "Bash"), "cwd"),
}
