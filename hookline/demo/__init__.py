"""`hookline demo`: a short tour on a real Redis, worker and receivers."""
