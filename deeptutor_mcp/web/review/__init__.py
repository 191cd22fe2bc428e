"""The review page: today's cards on a phone, behind a secret link."""
