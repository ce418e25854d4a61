"""The Skills extension."""
