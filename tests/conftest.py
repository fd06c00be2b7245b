import pytest
from hypothesis import HealthCheck, settings

from tests.kernels.cuda.launching import KINDS, why_no_real_gpu
from tests.support import random_study, run, write_fileset

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Long cases that have a sibling in `make test`, or a quicker test of the same code. That must stay
# short, so these are left to `make test-long`.
SLOW = (
    "test_the_shared_cases",
    "test_a_pages_commands_run_in_order[mice.md]",
    "test_other_processors_give_the_same_bytes",
    "test_ranks_that_share_a_long_table_give_the_same_files[options1]",
    "test_every_format_and_launch_gives_the_same_result[QT]",
    "test_two_ranks_with_one_device_of_each_kind[double-auto]",
    "test_a_campaign_resumes_and_is_reported",
    "without_avx512_give_the_same[epistasis --test k2]",
    "test_every_kernel_compiles_without_spills[sm_75]",
    "test_every_kernel_compiles_without_spills[sm_80]",
    "test_an_input_several_times_the_memory[1]",
    "test_every_grid_gives_the_same_bytes[ps3-6,1,1]",
    "test_every_grid_gives_the_same_bytes[ccc3-1,2,3]",
    "test_every_grid_gives_the_same_bytes[ccc3-5]",
    "test_the_whole_two_dimensional_scan[a,d",
    "test_every_order_matches_a_brute_force[bitepi-alpha-4]",
    "test_every_order_matches_a_brute_force[bitepi-beta-4]",
    "test_every_order_matches_a_brute_force[mi-4]",
    "test_a_tiny_hit_buffer[double]",
    "test_damage_gives_a_message_or_a_valid_reading[pgen]",
    "test_a_frozen_rank_is_named",
    "test_a_job_that_is_suspended_whole_goes_on",
    "test_a_signal_ends_any_step[the ring",
    "test_a_signal_ends_any_step[a computation",
    "test_a_time_limit_too_short_to_save_anything[the",
    "test_a_time_limit_too_short_to_save_anything[a dry run",
    "test_a_time_limit_gives_75_only_while",
    "test_messages_of_over_2_gib",
    "test_bitepi[Alpha-4]",
    "test_bitepi[Beta",
    "test_hybridgwais[3-",
    "test_as_accurate_as_parsmurf_on_ncboost",
    "test_other_tests_and_orders[double",
    "test_kernels_for_a_processor_without_avx512_give_the_same[epistasis --order 3",
    "test_kernels_for_a_processor_without_avx512_give_the_same[similarity",
    "test_an_input_several_times_the_memory[3]",
    "test_eight_ranks_give_the_bytes_of_one",
    "test_every_kernel_compiles_without_spills[sm_90]",
    "test_a_stopped_search_resumes_from_its_trials",
    "test_a_quarter_of_a_grid_finds_its_top[gpyopt]",
    "test_every_order_matches_a_brute_force[k2-4]",
    "test_a_stopped_run_resumes_on_other_grids[ccc3]",
    "test_a_pure_interaction_comes_first[4",
    "test_under_slurm",
    "test_a_bed_that_is_overwritten_during_a_fit[2-True]",
    "test_the_threshold_holds_its_error_rate_and_resumes",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(name in item.name for name in SLOW):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def small(tmp_path):
    """A fileset of 12 variants and 101 samples, in the test's own folder."""
    return write_fileset(tmp_path / "study", *random_study(12, 101, seed=1, missing=0.02))


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """Several blocks of variants: rare, duplicated, constant, flipped and incomplete ones."""
    copies, status = random_study(1300, 403, seed=2, missing=0.0, maf=(0.005, 0.5))
    copies[600:] = random_study(700, 403, seed=3, missing=0.03, maf=(0.005, 0.5))[0]
    copies[20:30] = copies[700:710] = copies[1200:1210] = copies[10:20]
    copies[40] = copies[41]
    copies[40, :3] = 1
    copies[50], copies[51] = 0, -1
    status[:7] = -9
    return write_fileset(tmp_path_factory.mktemp("awkward") / "study", copies, status)


@pytest.fixture(scope="session")
def awkward_result(awkward):
    """The prefix of a plain run on it, with --p-max 0.01."""
    out = awkward.with_name("plain")
    run("epistasis", "--bfile", awkward, "--p-max", 0.01, "--threads", 1, "--out", out)
    return out


@pytest.fixture(params=KINDS)
def gpu_kind(request):
    if request.param == "real" and (reason := why_no_real_gpu()):
        (pytest.fail if request.config.option.markexpr == "gpu" else pytest.skip)(reason)
    return request.param
