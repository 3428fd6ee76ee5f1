hone_test(client_test SOURCES address_test.cc npy_test.cc tensor_test.cc LIBS hone_client)
hone_unity(client_test)
