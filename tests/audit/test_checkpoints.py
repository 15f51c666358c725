import pytest

from lamaudit.audit.checkpoints import step_in_name

READ = {
    "epoch=3-step=500.ckpt": 500,
    "epoch_3_step_500.pt": 500,
    "step=500-v1.ckpt": 500,
    "step=1000-val_loss=0.25.ckpt": 1000,
    "global_step1200/mp_rank_00_model_states.pt": 1200,
    "globalStep-7.pt": 7,
    "iter_0005000.pth": 5000,
    "step_500k.pt": 500_000,
    "step_1.5M.pt": 1_500_000,
    "step_2M.pt": 2_000_000,
    "step_1e5.pt": 100_000,
    "step_2.5e+04.pt": 25_000,
    "step_10_000.pt": 10_000,
    "step_1,250,000.pt": 1_250_000,
    "lam_500k_steps.pt": 500_000,
    "warmup_steps=10/step=300.ckpt": 300,
    "LAM_400k.ckpt": 400_000,
    "ckpt_1.5M.pt": 1_500_000,
    "vae.1000.pt": 1000,
    "vae.9000.ema.pt": 9000,
    "checkpoint-20/model.safetensors": 20,
    "0.pt": 0,
}
UNREAD = (
    *("last.ckpt", "seed_1.pt", "beta_0.01.pt", "epoch=3.ckpt", "codebook_512.pt", "lam_300M.pt"),
    *("timestep4_lam_20000.pt", "time_step_4.pt", "step_1_5M.pt", "step_1p5M.pt", "step_1.5.pt"),
    *("step_10_500.pt", "step_10.000.pt", "step_1e-3.pt", "1_500_steps.pt", "iter_3_step_500.pt"),
    *("500k_steps_256.pt", "model_20240105.pt", "model_0.95.pt", "model-00001-of-00002.bin"),
)


@pytest.mark.parametrize("name", [*READ, *UNREAD])
def test_a_step_is_read_from_a_name_rightly_or_not_at_all(name):
    assert step_in_name(name) == READ.get(name)
