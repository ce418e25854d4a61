"""What a person does about records: impact, attribution and advice. Derived, and never stored."""
