"""Pictures in chats: from their files to the tiles that a vision tower reads, and to their tokens in a prompt."""
