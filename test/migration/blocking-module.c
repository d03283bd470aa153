// A Redis module whose write blocks in a way that CLIENT UNBLOCK cannot end, as VADD with CAS does.
// SLOW.SET key blocks its client. SLOW.FINISH lets it go on, and the key is then set to "late".
static int (*getApi)(const char *, void *);
static void (*SetModuleAttribs)(void *, const char *, int, int);
static int (*CreateCommand)(void *, const char *, void *, const char *, int, int, int);
static void *(*BlockClient)(void *, void *, void *, void *, long long);
static int (*UnblockClient)(void *, void *);
static void *(*Call)(void *, const char *, const char *, ...);
static int (*ReplyWithSimpleString)(void *, const char *);
static void *blocked;

static int writeLate(void *context, void **arguments, int count) {
  Call(context, "SET", "!sc", arguments[1], "late");
  return ReplyWithSimpleString(context, "OK");
}

static int set(void *context, void **arguments, int count) {
  blocked = BlockClient(context, writeLate, 0, 0, 0);
  return 0;
}

static int finish(void *context, void **arguments, int count) {
  UnblockClient(blocked, 0);
  return ReplyWithSimpleString(context, "OK");
}

#define IMPORT(name) getApi("RedisModule_" #name, &name)

int RedisModule_OnLoad(void *context, void **arguments, int count) {
  getApi = *(void **)context;
  IMPORT(SetModuleAttribs), IMPORT(CreateCommand), IMPORT(BlockClient), IMPORT(UnblockClient), IMPORT(Call);
  IMPORT(ReplyWithSimpleString);
  SetModuleAttribs(context, "slow", 1, 1);
  return CreateCommand(context, "slow.set", set, "write", 1, 1, 1) || CreateCommand(context, "slow.finish", finish, "", 0, 0, 0);
}
