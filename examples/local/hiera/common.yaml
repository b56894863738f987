tour::greeting: Hello
