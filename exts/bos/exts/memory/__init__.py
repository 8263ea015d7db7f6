"""Memories: facts that an agent keeps between chats."""
