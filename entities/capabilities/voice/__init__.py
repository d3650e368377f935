"""Speech both ways. Only the actor `model/voice` imports piper and faster-whisper."""
