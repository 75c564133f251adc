/* CartPole-v1 as a plain C loop, which is how PufferLib writes its environments: a struct for each
 * one, libm's sine and cosine, and a random draw only when an episode ends. The dynamics are
 * Gymnasium's, in single precision. peers.py compiles and loads this file. */

#include <math.h>
#include <stdint.h>

typedef struct {
    float x, x_dot, theta, theta_dot;
    int32_t time;
    uint32_t random; /* the state of a xorshift generator; never 0 */
} CartPole;

static float small_uniform(CartPole *env) {
    env->random ^= env->random << 13;
    env->random ^= env->random >> 17;
    env->random ^= env->random << 5;
    return (env->random >> 8) * (0.1f / (1 << 24)) - 0.05f;
}

static void step(CartPole *env, int32_t action, float *obs, float *reward, uint8_t *ending) {
    const float gravity = 9.8f, mass = 1.1f, pole_mass = 0.1f, half_pole = 0.5f, tau = 0.02f;
    float force = 20.0f * action - 10.0f, sine = sinf(env->theta), cosine = cosf(env->theta);
    float push = (force + pole_mass * half_pole * env->theta_dot * env->theta_dot * sine) / mass;
    float theta_acc = (gravity * sine - cosine * push) /
                      (half_pole * (4.0f / 3 - pole_mass * cosine * cosine / mass));
    float x_acc = push - pole_mass * half_pole * theta_acc * cosine / mass;
    env->x += tau * env->x_dot;
    env->x_dot += tau * x_acc;
    env->theta += tau * env->theta_dot;
    env->theta_dot += tau * theta_acc;

    uint8_t terminated = fabsf(env->x) > 2.4f || fabsf(env->theta) > 0.20943951f;
    uint8_t truncated = ++env->time >= 500;
    if (terminated || truncated) {
        env->x = small_uniform(env);
        env->x_dot = small_uniform(env);
        env->theta = small_uniform(env);
        env->theta_dot = small_uniform(env);
        env->time = 0;
    }
    obs[0] = env->x, obs[1] = env->x_dot, obs[2] = env->theta, obs[3] = env->theta_dot;
    *reward = 1;
    ending[0] = terminated, ending[1] = truncated;
}

/* Step `count` environments `steps` times, with actions [steps, count]. Each step overwrites
 * obs [count, 4], rewards [count] and endings [count, 2]. */
void run(CartPole *restrict envs, int count, int steps, const int32_t *restrict actions,
         float *restrict obs, float *restrict rewards, uint8_t *restrict endings) {
    for (int t = 0; t < steps; t++)
        for (int i = 0; i < count; i++)
            step(&envs[i], actions[t * count + i], &obs[4 * i], &rewards[i], &endings[2 * i]);
}
