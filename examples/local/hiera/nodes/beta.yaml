tour::greeting: Bonjour
