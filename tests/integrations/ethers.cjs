// Answers a list of requests, given as JSON on standard input, as ethers.js would.
const { HDNodeWallet, Wallet } = require("ethers");

const { phrase, path, requests } = JSON.parse(require("fs").readFileSync(0, "utf8"));
const wallet = HDNodeWallet.fromPhrase(phrase, "", path);
const answers = {
  address: () => wallet.address,
  transaction: (fields) => wallet.signTransaction(fields),
  message: (text) => wallet.signMessage(text),
  typed: ({ domain, types: { EIP712Domain, ...types }, message }) =>
    wallet.signTypedData(domain, types, message),
  encrypt: (password) => wallet.encryptSync(password),
  decrypt: ([file, password]) => Wallet.fromEncryptedJsonSync(file, password).address,
};
Promise.all(requests.map(([kind, given]) => answers[kind](given))).then((results) =>
  console.log(JSON.stringify(results)),
);
