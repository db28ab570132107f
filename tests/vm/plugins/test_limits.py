def test_a_login_gets_the_limits_and_loses_them_with_off(guest):
    def of_a_login():
        return guest.sh(
            "su -l -s /bin/bash nobody -c 'ulimit -Sn; ulimit -Hn; ulimit -l' 2>/dev/null"
        )

    before = of_a_login()
    guest.apply("[limits]\nusers = nobody\nnofile = 65536\nsoft_nofile = 2048\nmemlock = unlimited")
    assert of_a_login().split() == ["2048", "65536", "unlimited"] != before.split()
    guest.tuneprof("off")
    assert of_a_login() == before
