"""A search in which no value matters."""


def test_the_smallest_search_says_that_nothing_helps(guest):
    words = r"optimize --try vm.swappiness=1,10,60 --max-runs 16 --metric 'x=(\d+)' -- echo x=100"
    assert "Nothing here helps" in guest.sh(f"tuneprof {words}")
    assert guest["vm.swappiness"] == "60"
