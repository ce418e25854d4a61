"""What a server offers: tools, prompts, resources and their utilities."""
