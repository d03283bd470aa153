/* A module that declares only the first key of each command, as the JSON, Bloom and time series modules do.
 * Each command answers with MGET of its arguments, which shows the keys that it can see on its node. */
#include <stddef.h>

static int (*createCommand)(void *, const char *, void *, const char *, int, int, int);
static void *(*call)(void *, const char *, const char *, ...);
static int (*replyWith)(void *, void *);
static void (*autoMemory)(void *);
static void (*setAttributes)(void *, const char *, int, int);

static int readAll(void *context, void **arguments, int count) {
  autoMemory(context);
  return replyWith(context, call(context, "MGET", "v", arguments + 1, (size_t)count - 1));
}

int RedisModule_OnLoad(void *context) {
  const char *names[] = {"json.mget", "json.mset", "cms.merge", "tdigest.merge", "ts.createrule", "ts.deleterule"};
  int (*getApi)(const char *, void *) = ((void **)context)[0];
  getApi("RedisModule_CreateCommand", &createCommand);
  getApi("RedisModule_Call", &call);
  getApi("RedisModule_ReplyWithCallReply", &replyWith);
  getApi("RedisModule_AutoMemory", &autoMemory);
  getApi("RedisModule_SetModuleAttribs", &setAttributes);
  setAttributes(context, "firstkey", 1, 1);
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) createCommand(context, names[i], readAll, "readonly", 1, 1, 1);
  return 0;
}
