/* Forks while another thread makes and releases handles. Each child must be able to use them. */

#define _POSIX_C_SOURCE 200809L
#include <halvik.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static halvik_semaphore_t *done;

static int use_a_handle(void) {
  halvik_semaphore_t *semaphore;
  return halvik_semaphore_create(0, &semaphore) || halvik_release(semaphore);
}

static void *churn(void *unused) {
  uint64_t value = 0;
  while (!use_a_handle() && !halvik_semaphore_query(done, &value) && value == 0) continue;
  return unused;
}

int main(void) {
  pthread_t thread;
  if (halvik_semaphore_create(0, &done) || pthread_create(&thread, NULL, churn, NULL)) return 1;
  for (int round = 0; round < 100; round++) {
    int status;
    if (fork() == 0) {
      /* A child that inherited a held lock would hang. */
      alarm(60);
      _exit(use_a_handle());
    }
    if (wait(&status) < 0 || status != 0) return 1;
  }
  if (halvik_semaphore_signal(done, 1) || pthread_join(thread, NULL)) return 1;
  puts("passed");
  return 0;
}
