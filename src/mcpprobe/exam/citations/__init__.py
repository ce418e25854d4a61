"""Citations: choosing a record, wording it, and finding and editing citations in a bank."""
