"""biokey's keys in other tools' formats: SSH, age, wallets, PKCS#8 and JWK."""
