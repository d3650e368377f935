"""What a bot does on any platform. The platform's own package, such as `surfaces.slack`, supplies the link."""
