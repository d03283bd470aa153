// Every Node process of a test run loads this. Most of them end before optimized code has paid for its compilation, which
// took an eighth of the suite's processor time, so a function has to run fifteen times as long before V8 optimizes it.
const setBudget = () => process.getBuiltinModule('node:v8').setFlagsFromString('--interrupt-budget=1000000');

// A changed flag makes V8 reject the cached code of Node's own modules, so those are given time to load first.
setTimeout(setBudget, 300).unref();
