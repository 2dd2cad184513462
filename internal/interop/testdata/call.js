// Usage: node call.js SCRIPT FUNCTION JSON_ARGUMENTS. Prints the function's result as JSON.
const [script, name, args] = process.argv.slice(2);

require(`./${script}.js`)[name](...JSON.parse(args)).then(
  (result) => process.stdout.write(`${JSON.stringify(result ?? null)}\n`, () => process.exit(0)),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
