// The Node processes of a test run load this. Most of them end before optimized code has paid for its compilation, which
// takes a fifth of a short-lived coordinator's processor time, so V8 lets a function run sixty times as long first.
process.getBuiltinModule('node:v8').setFlagsFromString('--interrupt-budget=4000000');
