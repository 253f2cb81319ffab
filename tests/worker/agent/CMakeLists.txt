geosweep_test(agent_test
              SOURCES machine_test.cpp trainer_line_test.cpp ../../common/rpc/connection_test.cpp
              LINK geosweep_agent_plain geosweep_rpc)
