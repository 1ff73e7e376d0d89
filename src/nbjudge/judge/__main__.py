from nbjudge.judge.session import JudgeSession
from nbjudge.runner.server import main

main(JudgeSession)
